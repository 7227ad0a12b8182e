"""mcpjax beside its peers, on one machine and by one clock."""
