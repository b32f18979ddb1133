"""What a model learned, as text, rules, pictures and code."""
