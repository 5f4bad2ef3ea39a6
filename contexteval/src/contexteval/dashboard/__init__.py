"""The pages that `contexteval ui` serves, and that `contexteval report` writes to a file."""
