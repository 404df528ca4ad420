"""How unlike every labelled class a row is, and from where on a target's rows count as of no known class."""
