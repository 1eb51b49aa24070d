"""The laws, a module for each subject."""
