"""Saves a stand-in for the standard Inception weights, in both of PyTorch's file formats.

    python benchmarks/eval_stand_in.py FOLDER

It is torchvision's Inception-v3 from Hugging Face, with eight more classes: the standard file's names and shapes, and
other values. It can test and time a port where that file cannot be downloaded. Its scores are not FID. Needs torch.
"""

import argparse
from pathlib import Path

import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    tensors = load_file(hf_hub_download("timm/inception_v3.tv_in1k", "model.safetensors"))
    tensors = {name: tensor for name, tensor in tensors.items() if "AuxLogits" not in name and "tracked" not in name}
    for name in ("fc.weight", "fc.bias"):
        tensors[name] = torch.cat([tensors[name], torch.zeros_like(tensors[name][:8])])
    folder.mkdir(parents=True, exist_ok=True)
    torch.save(tensors, folder / "stand_in.pth")
    torch.save(tensors, folder / "stand_in_old_format.pth", _use_new_zipfile_serialization=False)


if __name__ == "__main__":
    main()
