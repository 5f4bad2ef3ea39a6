"""The command line: parse, call, render. One file for each command."""
