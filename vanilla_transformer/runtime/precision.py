def prepare_for_inference(model, precision, device):
    return model
