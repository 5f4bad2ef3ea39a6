"""The checks that a suite can put on a case. `table.KINDS` lists them."""
