"""The operations that commands, MCP tools and flows call.

They import nothing below it except settings, schema and support. A type that an operation takes or
returns is imported from that operation's module.
"""
