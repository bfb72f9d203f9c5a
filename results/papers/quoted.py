"""The figures that the two papers print. They were measured on private data, and not here."""

# Qiu et al. (arXiv 2401.05771), Tables 1 and 2: the recall of the normal, vascular and inflammatory frames, the
# accuracy, and kappa. Table 2 gives the accuracy alone.
DSCL = {
    "cross-entropy": (0.9398, 0.7890, 0.8178, 0.8620, 0.7874),
    "sampler": (0.9609, 0.8132, 0.8678, 0.8919, 0.8335),
    "sa-dscl": (0.9646, 0.8890, 0.8833, 0.9201, 0.8773),
    "sa-scl": (None, None, None, 0.9065, None),
    "simclr-dscl": (None, None, None, 0.6717, None),
    "simclr-scl": (None, None, None, 0.6592, None),
}

# Adewole et al., Table 2, at 1, 3, 5, 7 and 9 shots.
LESION2VEC = {
    "AlexNet": {
        "accuracy": (0.821, 0.796, 0.863, 0.908, 0.810),
        "precision": (0.826, 0.806, 0.878, 0.914, 0.816),
        "f1": (0.808, 0.784, 0.855, 0.910, 0.792),
    },
    "VGG-19": {
        "accuracy": (0.798, 0.738, 0.791, 0.841, 0.890),
        "precision": (0.814, 0.733, 0.808, 0.865, 0.893),
        "f1": (0.791, 0.715, 0.764, 0.823, 0.888),
    },
    "ResNet-50": {
        "accuracy": (0.815, 0.804, 0.801, 0.824, 0.817),
        "precision": (0.840, 0.825, 0.822, 0.854, 0.845),
        "f1": (0.817, 0.797, 0.802, 0.824, 0.835),
    },
}
