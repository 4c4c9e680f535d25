"""Wraps a root file system as an OCI image archive, which `docker load` reads too.

Usage: image.py LAYER.tar ARCH NAME:TAG ENTRY_POINT OUTPUT
"""

import gzip
import hashlib
import io
import json
import sys
import tarfile
from pathlib import Path

MEDIA_TYPE = "application/vnd.oci.image."
Descriptor = dict[str, object]


def digest(data: bytes) -> str:
    return f"sha256:{hashlib.sha256(data).hexdigest()}"


def blob_path(descriptor: Descriptor) -> str:
    return f"blobs/{descriptor['digest']}".replace(":", "/")


def encoded(value: object) -> bytes:
    return json.dumps(value).encode()


def add_file(archive: tarfile.TarFile, name: str, data: bytes) -> None:
    entry = tarfile.TarInfo(name)
    entry.size = len(data)
    archive.addfile(entry, io.BytesIO(data))


def add_blob(archive: tarfile.TarFile, kind: str, data: bytes) -> Descriptor:
    descriptor: Descriptor = {
        "mediaType": MEDIA_TYPE + kind,
        "digest": digest(data),
        "size": len(data),
    }
    add_file(archive, blob_path(descriptor), data)
    return descriptor


def main(layer_path: str, machine: str, name: str, entry_point: str, output: str) -> None:
    files = Path(layer_path).read_bytes()
    platform = {"os": "linux", "architecture": {"x86_64": "amd64", "aarch64": "arm64"}[machine]}
    settings: Descriptor = {
        **platform,
        "config": {"Entrypoint": [entry_point], "Env": [f"PATH={Path(entry_point).parent}"]},
        "rootfs": {"type": "layers", "diff_ids": [digest(files)]},
    }
    # containerd takes the name as it stands, and a kubelet looks for the long form.
    names = {
        "io.containerd.image.name": f"docker.io/library/{name}",
        "org.opencontainers.image.ref.name": name.split(":")[1],
    }
    with tarfile.open(output, "w") as archive:
        layer = add_blob(archive, "layer.v1.tar+gzip", gzip.compress(files, 6, mtime=0))
        config = add_blob(archive, "config.v1+json", encoded(settings))
        kind = "manifest.v1+json"
        body: Descriptor = {"schemaVersion": 2, "mediaType": MEDIA_TYPE + kind}
        body.update(config=config, layers=[layer])
        manifest = add_blob(archive, kind, encoded(body))
        manifest.update(platform=platform, annotations=names)
        add_file(archive, "index.json", encoded({"schemaVersion": 2, "manifests": [manifest]}))
        add_file(archive, "oci-layout", encoded({"imageLayoutVersion": "1.0.0"}))
        for_docker = {"Config": blob_path(config), "RepoTags": [name], "Layers": [blob_path(layer)]}
        add_file(archive, "manifest.json", encoded([for_docker]))


if __name__ == "__main__":
    main(*sys.argv[1:])
