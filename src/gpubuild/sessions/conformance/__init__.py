"""`gpubuild conformance`: holds the mock against a GPU. `suite` links to conformance/."""
