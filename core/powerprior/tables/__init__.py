"""Reads tables of studies or of patients. pandas is imported only when one is read."""
