"""Seeded weights and images for test_feature_networks.py and test_pretrained.py, and what others make of them.

    pip install timm torch-fidelity transformers
    python tests/feature_references.py

That writes feature_references.npz, which also has a small state dict in each of PyTorch's formats.
"""

import io
import json
import pickle
import re
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

PATH = Path(__file__).with_suffix(".npz")
SIZES = ((1, 1), (28, 28), (299, 299), (300, 41), (517, 1030))
PROBES = np.s_[..., [0, 1, 77, 150, 297, 298], :, :]  # rows of a resized image
NARROW = {
    "model_type": "dinov2",
    "hidden_size": 24,
    "num_hidden_layers": 2,
    "num_attention_heads": 3,
    "mlp_ratio": 4,
    "patch_size": 14,
    "image_size": 518,
    "hidden_act": "gelu",
    "layer_norm_eps": 1e-6,
    "use_swiglu_ffn": False,
}


def image(height, width, channels):
    """A batch of one: noise on a ramp, so that both the details and the layout count."""
    noise = np.random.RandomState(height).randint(0, 128, (1, height, width, channels))
    return (noise + np.linspace(0, 127, width)[:, None] * np.linspace(1, 0.3, height)[:, None, None]).astype("uint8")


def images():
    return {"small": image(37, 50, 3), "large": image(410, 330, 3), "grey": image(28, 28, 1)}


def weights(shapes):
    """Scaled so that activations neither die nor grow. Small variances make the normalisations' epsilons count."""
    random, tensors = np.random.RandomState(0), {}
    for name, shape in shapes.items():
        x = random.uniform(-1, 1, shape)
        if name.endswith("running_var"):
            x = 0.01 + x / 200
        elif name.endswith("bn.weight"):
            x = 0.1 + x / 50
        elif name.endswith("weight") and len(shape) > 1:
            x *= np.sqrt(6 / np.prod(shape[1:]))
        elif ".bn." in name:
            x /= 10
        tensors[name] = x.astype("float32")
    return tensors


def torch_file(views, storages):
    """PyTorch's older format, without PyTorch. A view is (storage, offset, shape, strides); storages are float32."""

    def pushed(*values):
        return b"".join(pickle.dumps(value, 0)[:-1] for value in values)

    def tensor(key, *place):
        storage = b"(" + pushed("storage") + b"ctorch\nFloatStorage\n" + pushed(key, "cpu", 0, None) + b"tQ"
        return b"ctorch._utils\n_rebuild_tensor_v2\n(" + storage + pushed(*place, False, {}) + b"tR"

    header = b"".join(pickle.dumps(value, 2) for value in (0x1950A86A20F9469CFC6C, 1001, {}))
    body = b"(" + b"".join(pushed(name) + tensor(*view) for name, view in views.items()) + b"d."
    data = b"".join(array.size.to_bytes(8, "little") + array.tobytes() for array in storages.values())
    return header + body + pickle.dumps(list(storages), 2) + data


def state_dict_file(tensors):
    views = {name: (name, 0, x.shape, tuple(step // 4 for step in x.strides)) for name, x in tensors.items()}
    return torch_file(views, tensors)


def shapes_of(network):
    return {name: list(x.shape) for name, x in network.state_dict().items() if x.is_floating_point()}


def inception_references(folder):
    import torch
    import torchvision
    from torch_fidelity.feature_extractor_inceptionv3 import FeatureExtractorInceptionV3
    from torch_fidelity.interpolate_compat_tensorflow import interpolate_bilinear_2d_like_tensorflow1x as resize

    def planes(batch):
        return torch.from_numpy(batch).permute(0, 3, 1, 2)

    shapes = shapes_of(torchvision.models.Inception3(1008, aux_logits=False, init_weights=False))
    (folder / "seeded.pth").write_bytes(state_dict_file(weights(shapes)))  # which shows that PyTorch reads it
    network = FeatureExtractorInceptionV3("inception", ["2048", "logits_unbiased"], folder / "seeded.pth")
    yield "inception_shapes", json.dumps(shapes)
    for name, batch in images().items():
        yield f"inception_{name}", torch.cat(network(planes(batch).expand(-1, 3, -1, -1)), dim=1)
    for size in SIZES:
        resized = resize(planes(image(*size, 1)).float(), (299, 299), align_corners=False)
        yield "resized_{}x{}".format(*size), resized.permute(0, 2, 3, 1)[PROBES]


def dinov2_references(folder):
    from safetensors.numpy import load_file
    from torchvision import transforms
    from transformers import Dinov2Model

    def features(network, batch):
        picture = Image.fromarray(batch.squeeze()).convert("RGB")
        x = transforms.ToTensor()(transforms.Resize((224, 224), transforms.InterpolationMode.BICUBIC)(picture))
        return network(transforms.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))(x)[None]).pooler_output

    Dinov2Model(Dinov2Model.config_class(**NARROW)).save_pretrained(folder)
    shapes = {name: x.shape for name, x in load_file(folder / "model.safetensors").items()}
    write_dinov2(folder, weights(shapes))
    yield "dinov2_shapes", json.dumps(shapes)
    for size, model in (("narrow", folder), ("real", "facebook/dinov2-small")):
        network = Dinov2Model.from_pretrained(model).eval().requires_grad_(False)
        for name, batch in images().items():
            yield f"dinov2_{size}_{name}", features(network, batch)


def resnet_image():
    """From -1 to 1. One side is odd and one even, and the flat band gives the max pool equal values to choose from."""
    x = image(37, 34, 3) / np.float32(127.5) - 1
    x[:, :16] = 0.5
    return x


def resnet_weights(shapes):
    """As `weights`, which knows a normalisation by the name "bn"."""
    renamed = {re.sub(r"(bn\d|downsample\.1)\.", r"\1.bn.", name): shape for name, shape in shapes.items()}
    return dict(zip(shapes, weights(renamed).values(), strict=True))


def resnet_references():
    import timm
    import torch
    from timm.models.resnet import BasicBlock, Bottleneck, ResNet

    def outputs(name, network):
        x = torch.tensor(resnet_image(), requires_grad=True)
        mean, deviation = torch.tensor([timm.data.IMAGENET_DEFAULT_MEAN, timm.data.IMAGENET_DEFAULT_STD])
        last, maps = network.eval().forward_intermediates((((x + 1) / 2 - mean) / deviation).permute(0, 3, 1, 2))
        logits = network.forward_head(last)
        yield f"resnet_{name}_logits", logits.detach()[:, :10]
        yield f"resnet_{name}_maps", torch.stack([planes.detach().mean() for planes in maps])
        if name == "basic":
            yield "resnet_basic_gradient", torch.autograd.grad(logits.sum(), x)[0]

    for name, block, depths in (("basic", BasicBlock, (1, 1, 1, 1)), ("bottleneck", Bottleneck, (2, 1, 1, 1))):
        network = ResNet(block, depths, num_classes=5, channels=(4, 4, 6, 8))
        shapes = shapes_of(network)
        network.load_state_dict({key: torch.from_numpy(x) for key, x in resnet_weights(shapes).items()}, strict=False)
        yield f"resnet_{name}_shapes", json.dumps(shapes)
        yield from outputs(name, network)
    yield from outputs("real", timm.create_model("resnet18.a1_in1k", pretrained=True))


def efficientnet_references():
    import timm
    import torch
    from timm.models._efficientnet_builder import decode_arch_def
    from timm.models.efficientnet import EfficientNet

    def outputs(name, network):
        x = torch.tensor(resnet_image(), requires_grad=True)
        mean, deviation = torch.tensor([timm.data.IMAGENET_DEFAULT_MEAN, timm.data.IMAGENET_DEFAULT_STD])
        planes = (((x + 1) / 2 - mean) / deviation).permute(0, 3, 1, 2)
        maps = [network.eval().bn1(network.conv_stem(planes))]
        for stage in network.blocks:
            maps.append(stage(maps[-1]))
        logits = network(planes)
        yield f"efficientnet_{name}_logits", logits.detach()[:, :10]
        yield f"efficientnet_{name}_maps", torch.stack([planes.detach().abs().mean() for planes in maps])
        if name == "tiny":
            yield "efficientnet_tiny_gradient", torch.autograd.grad(logits.sum(), x)[0]

    stages = ["ds_r1_k3_s1_e1_c4", "ir_r1_k3_s2_e6_c4", "ir_r1_k5_s2_e6_c4", "ir_r1_k3_s2_e6_c4"]
    stages += ["ir_r1_k3_s1_e6_c4", "ir_r1_k3_s2_e6_c8", "ir_r1_k3_s1_e6_c4"]
    blocks = decode_arch_def([[stage] for stage in stages])
    network = EfficientNet(blocks, 5, 8, stem_size=4, act_layer=torch.nn.ReLU6, round_chs_fn=int)
    shapes = shapes_of(network)
    network.load_state_dict({key: torch.from_numpy(x) for key, x in resnet_weights(shapes).items()}, strict=False)
    yield "efficientnet_shapes", json.dumps(shapes)
    yield from outputs("tiny", network)
    yield from outputs("real", timm.create_model("efficientnet_lite0.ra_in1k", pretrained=True))


def write_dinov2(folder, tensors):
    from safetensors.numpy import save_file

    (folder / "config.json").write_text(json.dumps(NARROW))
    save_file(tensors, folder / "model.safetensors")


def small_tensors(library):
    """Views of one storage, and other types and sizes. `library` is NumPy or PyTorch."""
    table = library.arange(24, dtype=library.float32).reshape(4, 6)
    views = {"table": table, "transposed": table.T, "part": table[1:, 1::2], "scalar": table[2, 3], "none": table[:0]}
    return views | {name: library.arange(3, dtype=getattr(library, name)) for name in ("int64", "float16", "float64")}


def file_references():
    import torch

    state = torch.nn.ReLU().state_dict()  # an OrderedDict with an attribute
    state.update(small_tensors(torch))
    state["table"] = torch.nn.Parameter(state["table"])
    for name, zipped in (("zip", True), ("stream", False)):
        torch.save(state, file := io.BytesIO(), _use_new_zipfile_serialization=zipped)
        yield f"file_{name}", np.frombuffer(file.getvalue(), "uint8")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        found = [*inception_references(Path(scratch)), *dinov2_references(Path(scratch)), *file_references()]
    np.savez_compressed(PATH, **dict(found), **dict(resnet_references()), **dict(efficientnet_references()))
