"""The page of `jaxpose label`: a person confirms or corrects a model's suggestions, and a table keeps them."""
