"""Trains a ResNet-18 on a folder that has a folder of photos for each class.

usage: train_resnet.py [FOLDER [EPOCHS]]

It starts its own daemon unless $PIXMILL_ADDRESS is set, and uses a GPU if PyTorch has one.
"""

import sys
from pathlib import Path

import drawn
import pixmill
import torch
import torchvision

folder = Path(sys.argv[1]) if len(sys.argv) > 1 else drawn.class_folders(Path("pictures"))
epochs = int(sys.argv[2]) if len(sys.argv) > 2 else 5
device = "cuda" if torch.cuda.is_available() else "cpu"

photos = torchvision.datasets.ImageFolder(folder)  # Only for its list of files.
preprocess = (
    pixmill.Input()
    .random_resized_crop(224, scale=(0.5, 1))
    .random_flip()
    .normalize(mean=(0.485, 0.456, 0.406), stddev=(0.229, 0.224, 0.225), scale=1 / 255)
    .transpose(2, 0, 1)
)
paths, labels = zip(*photos.samples, strict=True)
size = 256 if len(paths) > 10_000 and device == "cuda" else 12
loader = pixmill.Loader(preprocess, paths, size, device=device, labels=labels, shuffle=True)

torch.manual_seed(0)
model = torchvision.models.resnet18(num_classes=len(photos.classes)).to(device)
optimizer = torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9)
losses = []
for epoch in range(epochs):
    loader.set_epoch(epoch)
    total, seen = torch.zeros((), device=device), 0
    for batch in filter(len, loader):  # A batch of nothing but bad files is empty.
        x = torch.from_dlpack(batch.array)
        y = torch.from_numpy(batch.labels).to(device, non_blocking=True)
        loss = torch.nn.functional.cross_entropy(model(x), y)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        total += loss.detach() * len(batch)
        seen += len(batch)
    losses.append(total.item() / max(seen, 1))
    print(f"epoch {epoch}: loss {losses[-1]:.3f} over {seen} photos")

torch.save(model.state_dict(), "resnet18.pt")
