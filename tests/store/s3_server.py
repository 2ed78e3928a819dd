"""An S3 server on loopback, in an environment where nothing leads anywhere else."""

import logging
import os
from contextlib import contextmanager

import pytest

KEY_ID, SECRET = "DUMMYKEYID", "dummy-secret-value"


@contextmanager
def s3_server():
    """moto with one empty bucket, ``study``. Yields a boto3 client of it."""
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            if name.upper().startswith(("AWS_", "FSSPEC_")) or name.upper().endswith("_PROXY"):
                patch.delenv(name)
        settings = {
            "AWS_ACCESS_KEY_ID": KEY_ID,
            "AWS_SECRET_ACCESS_KEY": SECRET,
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_CONFIG_FILE": os.devnull,
            "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
            "NO_PROXY": "*",
        }
        for name, value in settings.items():
            patch.setenv(name, value)
        pytest.importorskip("s3fs")
        moto = pytest.importorskip("moto.server")
        # moto would list its own folders to find the service, at a third of each request's cost.
        patch.setattr("moto.backends.list_of_moto_modules", lambda: ["s3"], raising=False)
        logging.getLogger("werkzeug").setLevel(logging.ERROR)
        server = moto.ThreadedMotoServer("127.0.0.1", port=0, verbose=False)
        server.start()
        try:
            endpoint = f"http://127.0.0.1:{server.get_host_and_port()[1]}"
            patch.setenv("AWS_ENDPOINT_URL", endpoint)
            client = pytest.importorskip("boto3").Session().client("s3", endpoint_url=endpoint)
            client.create_bucket(Bucket="study")
            yield client
        finally:
            server.stop()


def objects(client, prefix=""):
    """The names of the objects in the bucket."""
    pages = client.get_paginator("list_objects_v2").paginate(Bucket="study", Prefix=prefix)
    return [item["Key"] for page in pages for item in page.get("Contents", ())]
