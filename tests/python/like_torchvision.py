"""Objects with the classes' names and attributes of torchvision's, for tests without PyTorch."""


def transform(name, module="torchvision.transforms.transforms", **attributes):
    return type(name, (), {"__module__": module, **attributes})()


def Compose(transforms):
    return transform("Compose", transforms=transforms)


def Resize(size):
    return transform("Resize", size=size, interpolation="bilinear", max_size=None, antialias=True)


def RandomResizedCrop(size):
    window = {"scale": (0.08, 1), "ratio": (3 / 4, 4 / 3)}
    return transform("RandomResizedCrop", size=size, interpolation="bilinear", **window)


def RandomHorizontalFlip(p=0.5):
    return transform("RandomHorizontalFlip", p=p)


def ToTensor():
    return transform("ToTensor")


def Normalize(mean, std):
    return transform("Normalize", mean=mean, std=std)
