"""`armwise demo`: plays each policy on the in-memory twins, and tells the results as text, HTML and CSV."""
