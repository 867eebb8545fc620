"""Tables in Azurite."""

import numpy as np
import pyarrow.fs
import pytest

import icestitch
from testbed import azurite


def test_a_tables_life_in_blob_storage(tmp_path):
    with azurite.serve() as (authority, key):
        addresses = {"blob_storage_authority": authority, "dfs_storage_authority": authority}
        schemes = {"blob_storage_scheme": "http", "dfs_storage_scheme": "http"}
        files = pyarrow.fs.AzureFileSystem(azurite.ACCOUNT, account_key=key, **addresses, **schemes)
        files.create_dir("lake")
        connection = f"AccountName={azurite.ACCOUNT};AccountKey={key};BlobEndpoint=http://{authority}/{azurite.ACCOUNT}"
        properties, host = {"adls.connection-string": connection}, f"{azurite.ACCOUNT}.dfs.core.windows.net"
        catalog = icestitch.connect(
            f"sqlite:///{tmp_path}/c.db", warehouse=f"abfss://lake@{host}/w", properties=properties
        )

        # The file is large enough to go up in several blocks.
        vectors = np.random.default_rng(0).normal(size=(40_000, 64)).astype(np.float32)
        table = catalog.create_table("ml.t", {"id": np.arange(40_000), "emb": vectors}, key="id")
        table.update({"y": "id * 2"})
        table.delete("id = 8")
        table.create_index("emb", kind="centroid")
        table.publish()
        assert table.expire("0s").files and table.verify()
        reopened = icestitch.open(table.location, properties=properties)
        assert reopened.count() == 39_999 and reopened.search("emb", vectors[7], k=1)["y"].to_pylist() == [14]
        with pytest.raises(icestitch.StorageError, match="nowhere"):
            catalog.create_table("ml.lost", {"id": [1]}, location=f"abfss://nowhere@{host}/t")
