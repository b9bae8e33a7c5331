"""What a caller is shown: values, diffs and descriptions, within the reply budget."""
