"""Reading a table of rows, and working out which stored rows it changes and which it adds."""
