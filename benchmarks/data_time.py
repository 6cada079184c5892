"""Times loading a folder of images beside one pass of a PyTorch DataLoader with Pillow and two workers.

    python benchmarks/data_time.py FOLDER [--torch-python PYTHON]

FOLDER holds train/CLASS/*.jpg and test/CLASS/*.jpg, all of one size. Both sides are timed inside their own process,
from listing the files to the last pixel, so neither's imports count. jaxgan's time includes writing its cache.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile

JAXGAN = """
import sys, time
from jaxgan.data.spec import DataSpec
start = time.perf_counter()
count = sum(DataSpec(data=sys.argv[1], split=split).load().summary.count for split in ("train", "test"))
print(count, time.perf_counter() - start)
"""
TORCH = """
import glob, sys, time, numpy, PIL.Image, torch.utils.data
class Folder(torch.utils.data.Dataset):
    def __init__(self):
        self.paths = sorted(glob.glob(glob.escape(sys.argv[1]) + "/*/*/*.jpg"))
    def __len__(self):
        return len(self.paths)
    def __getitem__(self, row):
        return torch.from_numpy(numpy.array(PIL.Image.open(self.paths[row]).convert("RGB")))
start = time.perf_counter()
loader = torch.utils.data.DataLoader(Folder(), 256, num_workers=2, multiprocessing_context="fork")
print(sum(map(len, loader)), time.perf_counter() - start)
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder")
    parser.add_argument("--torch-python", default=sys.executable, help="a Python that has torch and Pillow")
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    sides = {
        "jaxgan, the first time": (sys.executable, JAXGAN),
        "jaxgan, after that": (sys.executable, JAXGAN),
        "PyTorch DataLoader": (options.torch_python, TORCH),
    }
    results: dict[str, list[list[str]]] = {name: [] for name in sides}
    for _ in range(options.rounds):
        with tempfile.TemporaryDirectory() as cache:
            for name, (python, code) in sides.items():
                environment = os.environ | {"JAXGAN_CACHE": cache}
                output = subprocess.check_output([python, "-c", code, options.folder], env=environment, text=True)
                results[name].append(output.split())
    for name, found in results.items():
        times = [float(seconds) for _, seconds in found]
        spread = f"{min(times):.2f}-{max(times):.2f}"
        print(f"{name:<24}{found[0][0]:>8} images{statistics.median(times):>7.2f} s  ({spread})")


if __name__ == "__main__":
    main()
