"""Every kind of model. No saved model carries this file, since it needs only its own kind."""

from .baseline_conv import ConvolutionalModel
from .baseline_rnn import RecurrentModel
from .modeling_vanilla import VanillaTransformerModel

MODELS = (VanillaTransformerModel, RecurrentModel, ConvolutionalModel)
