"""Plots of runs, the page that holds them, and videos."""
