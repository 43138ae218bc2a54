"""HTTP: routes, wire schemas and problems. No mathematics, and no branch on a model's kind."""
