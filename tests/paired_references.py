"""Seeded pairs and a narrow VGG. Run with scikit-image, PyTorch and lpips, this writes paired_references.npz."""

from pathlib import Path

import numpy as np
from safetensors.numpy import save_file

PATH = Path(__file__).with_suffix(".npz")
WIDTHS = (4, 6, 8, 8, 10)
DEPTHS = {16: (2, 2, 3, 3, 3), 19: (2, 2, 4, 4, 4)}


def pairs(channels=3):
    """Three smooth pictures of odd sides as targets, and noisy copies of them."""
    random = np.random.RandomState(channels)
    real = random.normal(0, 4, (3, 19, 37, channels)).cumsum(1).cumsum(2) + 128
    return [x.clip(0, 255).astype(np.uint8) for x in (real + random.normal(0, 20, real.shape), real)]


def vgg_tensors(depth=16):
    random, tensors, index, inputs = np.random.RandomState(depth), {}, 0, 3
    for width, count in zip(WIDTHS, DEPTHS[depth], strict=True):
        for _ in range(count):
            tensors[f"features.{index}.weight"] = random.normal(0, (2 / 9 / inputs) ** 0.5, (width, inputs, 3, 3))
            tensors[f"features.{index}.bias"] = random.normal(0.1, 0.1, width)
            index, inputs = index + 2, width
        index += 1
    return {name: x.astype("float32") for name, x in (tensors | {"head.fc.weight": np.ones((5, 7))}).items()}


def linear_tensors():
    random = np.random.RandomState(0)
    return {f"lin{i}.model.1.weight": random.rand(1, width, 1, 1).astype("float32") for i, width in enumerate(WIDTHS)}


def save_weights(folder):
    """Returns the paths of the VGG-16 and of the linear layers."""
    paths = [str(Path(folder) / f"{name}.safetensors") for name in ("vgg", "linear")]
    for tensors, path in zip((vgg_tensors(), linear_tensors()), paths, strict=True):
        save_file(tensors, path)
    return paths


def torch_vgg(depth):
    layers = [x for width, count in zip(WIDTHS, DEPTHS[depth], strict=True) for x in (*[width] * count, "M")]
    features = torchvision.models.vgg.make_layers(layers)
    tensors = {name.removeprefix("features."): torch.tensor(x) for name, x in vgg_tensors(depth).items()}
    features.load_state_dict(tensors, strict=False)
    return features


def torch_lpips(fake, real):
    network, features = lpips.LPIPS(net="vgg", pretrained=False, pnet_rand=True, verbose=False), torch_vgg(16)
    for part in network.net.children():  # the package chooses the layers, and gets narrow ones in their place
        for name, _ in list(part.named_children()):
            setattr(part, name, features[int(name)])
    for layer, weight in zip(network.lins, linear_tensors().values(), strict=True):
        layer.model[1].weight = torch.nn.Parameter(torch.tensor(weight))
    return network(as_torch(fake) * 2 - 1, as_torch(real) * 2 - 1).mean().item()


def as_torch(images):
    return torch.tensor(images).permute(0, 3, 1, 2).expand(-1, 3, -1, -1) / 255


if __name__ == "__main__":
    import lpips
    import torch
    import torchvision
    from skimage import color, metrics

    found = {}
    luma = [color.rgb2ycbcr(x)[:, 2:-2, 2:-2, :1] for x in pairs()]
    for case, (fake, real) in {"rgb": pairs(), "grey": pairs(1), "luma": luma}.items():
        wang = {"gaussian_weights": True, "use_sample_covariance": False, "channel_axis": 2, "data_range": 255}
        each = list(zip(real, fake, strict=True))
        found[f"{case}_psnr"] = np.mean([metrics.peak_signal_noise_ratio(*pair, data_range=255) for pair in each])
        found[f"{case}_ssim"] = np.mean([metrics.structural_similarity(*pair, **wang) for pair in each])
    found |= {"rgb_lpips": torch_lpips(*pairs()), "grey_lpips": torch_lpips(*pairs(1))}
    x = torchvision.transforms.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))(as_torch(pairs()[1]))
    found["vgg19_conv5_4"] = torch_vgg(19)[:35](x).permute(0, 2, 3, 1).detach().numpy()
    np.savez(PATH, **found)
