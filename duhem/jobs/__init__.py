"""One module for each command: the function that joins the layers below."""
