"""The chapter ``frozen_resnet``: a certified linear head on a frozen, pretrained ResNet-18."""
