import contextlib
import re
import subprocess
import sys
import time
from pathlib import Path

import pyspark
import pytest
from pyspark.sql import SparkSession

#: Two executor processes, on loopback.
CLUSTER = "local-cluster[2,1,1024]"
SHORT_LIVED = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"


def classic(settings, scratch):
    return SparkSession.builder.master(CLUSTER).config(map=settings).getOrCreate()


@contextlib.contextmanager
def connect(settings, scratch):
    """A session on a Spark Connect server, which is a process of its own and chooses a free port."""
    settings |= {"spark.connect.grpc.binding.address": "127.0.0.1", "spark.connect.grpc.binding.port": "0"}
    command = [Path(pyspark.__path__[0], "bin/spark-submit"), "--master", CLUSTER]
    command += [f"--conf={key}={value}" for key, value in settings.items()]
    command += ["--class", "org.apache.spark.sql.connect.service.SparkConnectServer"]
    log = scratch / "server.log"
    with log.open("w") as file, subprocess.Popen(command, cwd=scratch, stdout=file, stderr=file) as server:
        try:
            while not (started := re.search(r"Spark Connect server started at: \S+:(\d+)\s", log.read_text())):
                assert server.poll() is None, log.read_text()
                time.sleep(0.1)
            with SparkSession.builder.remote(f"sc://127.0.0.1:{started[1]}").create() as session:
                assert not hasattr(session, "sparkContext")
                yield session
        finally:
            server.terminate()


@pytest.fixture(scope="session", params=[classic, connect])
def spark(request, tmp_path_factory):
    scratch = tmp_path_factory.mktemp("spark")
    settings = {
        "spark.local.dir": str(scratch),
        "spark.sql.warehouse.dir": str(scratch),
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.sql.shuffle.partitions": "2",
        "spark.sql.execution.arrow.maxRecordsPerBatch": "250",
        "spark.sql.session.timeZone": "Asia/Tokyo",
        "spark.scheduler.minRegisteredResourcesRatio": "1",
        "spark.driver.extraJavaOptions": SHORT_LIVED,
        "spark.executor.extraJavaOptions": SHORT_LIVED,
    }
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYSPARK_PYTHON", sys.executable)
        patch.setenv("SPARK_HOME", pyspark.__path__[0])
        patch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
        patch.setenv("SPARK_LOCAL_HOSTNAME", "localhost")
        with request.param(settings, scratch) as session:
            yield session


@pytest.fixture(autouse=True)
def _in_an_empty_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
