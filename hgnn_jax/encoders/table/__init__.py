"""The columns of a table into features, each as its type calls for."""
