"""Opens a kernel's tools to an outside agent: `%agent serve` inside it, and `codeagent mcp` outside."""
