"""The files that a saved model carries. They import only torch, transformers and each other."""
