"""The `geoppd` command. Each module parses one subcommand, calls the library and prints."""
