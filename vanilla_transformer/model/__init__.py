"""The files that a saved model carries. They import only torch, transformers and each other."""

import transformers  # noqa: F401  (it triggers the registration, which must not find one of these files half imported)
