"""The `mcpjax` command."""
