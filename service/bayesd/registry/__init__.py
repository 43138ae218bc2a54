"""Live models. Every change is validated, computed, checked, committed, published, acknowledged."""
