"""The compiled update: rollouts, learners, and the trainer that joins them."""
