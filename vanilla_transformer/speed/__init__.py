"""What makes the plain model fast, put in from outside by `install.speed_up`. A saved model needs none of it."""

import transformers  # noqa: F401  (it triggers the registration, which must not find one of these files half imported)
