"""A project among a team's own Dagster definitions, and the schedule that keeps it fresh."""

import dagster as dg
import pandas as pd
import pyarrow as pa
import pytest
from dagster._core.definitions.data_version import CachingStaleStatusResolver
from dagster._core.loader import LoadingContextForTest

from pipelines import project
from pipelines.assets import definitions, definitions_of
from pipelines.assets.history import QUIET, close_killed_runs
from pipelines.assets.schedule import SCHEDULE_TAG, TRIES
from pipelines.definitions import defs as served
from tests.projects import Folder, embedding
from tests.test_docs import examples

FED = '[datasets.items]\nsource = "asset"\nasset = "items"\n'
COPY = '\n[datasets.copy]\nsource = "sql"\nquery = "FROM items"\n'


@pytest.fixture
def instance():
    with dg.instance_for_test() as instance:
        yield instance


def deployment(folder, make, **options):
    theirs = dg.Definitions(assets=[dg.asset(name="items", **options)(make)])
    return dg.Definitions.merge(theirs, definitions(folder.path, "ml", keep_fresh="0 * * * *"))


def materialize(defs, instance, *keys, **options):
    return defs.resolve_implicit_global_asset_job_def().execute_in_process(
        QUIET, instance=instance, asset_selection=list(map(dg.AssetKey.from_user_string, keys)), **options
    )


def stale(defs, instance, key):
    resolver = CachingStaleStatusResolver(
        instance, defs.resolve_asset_graph(), LoadingContextForTest(instance)
    )
    return resolver.get_status(dg.AssetKey.from_user_string(key)).value == "STALE"


def tick(defs, instance):
    """Evaluate the schedule and run what it asks for. Returns those assets' names, or why there are none."""
    repository = defs.get_repository_def()
    [schedule] = repository.schedule_defs
    result = schedule.evaluate_tick(dg.build_schedule_context(instance, repository_def=repository))
    for request in result.run_requests:
        repository.get_job(schedule.job_name).execute_in_process(
            QUIET,
            instance=instance,
            asset_selection=request.asset_selection,
            tags=request.tags,
            raise_on_error=False,
        )
        return [key.path[-1] for key in request.asset_selection]
    return result.skip_message


def test_the_manuals_example_runs(tmp_path, instance, monkeypatch):
    monkeypatch.chdir(tmp_path)
    catalogue, scope = Folder(tmp_path / "catalogue"), {}
    catalogue.write("reelfuse.toml", *examples("dagster.md", "toml"))
    for example in examples("dagster.md", "python"):
        exec(example, scope)
    materialize(scope["defs"], instance, "warehouse/products", "search/items")
    assert catalogue.sql("SELECT name FROM items") == [("red kettle",), ("blue teapot",)]


def two_projects(root):
    @dg.asset
    def items():
        return [{"id": "1"}, {"id": "2", "late": True}]

    executor = dg.multiprocess_executor.configured({"max_concurrent": 2})
    theirs = dg.Definitions(assets=[items], jobs=[dg.define_asset_job("everything")], executor=executor)
    defs = dg.Definitions.merge(theirs, definitions(f"{root}/one"), definitions(f"{root}/no. 2"))
    dg.Definitions.validate_loadable(defs)
    return defs.resolve_job_def("everything")


def test_two_projects_run_under_the_teams_multiprocess_executor(tmp_path):
    folders = [Folder(tmp_path / name) for name in ("one", "no. 2")]
    for folder in folders:
        folder.write("reelfuse.toml", FED)
    job = dg.build_reconstructable_job("tests.pipelines.test_deployment", "two_projects", (str(tmp_path),))
    with dg.instance_for_test() as instance, dg.execute_job(job, instance, run_config=QUIET) as result:
        assert result.success
        made = {event.asset_key.to_user_string() for event in result.get_asset_materialization_events()}
    assert made == {"items", "one/items", "no_2/items"}
    assert all(one.sql("SELECT id, late FROM items") == [("1", None), ("2", True)] for one in folders)


def test_a_data_frame_feeds_a_dataset_and_the_commands_use_the_last_one(folder, instance):
    folder.write("reelfuse.toml", FED + COPY)
    assert "Materialize 'items' in the Dagster deployment" in folder.cli("run", ok=False)
    ids = ["007", "x", "8", "9"]
    defs = deployment(folder, lambda: pd.DataFrame({"id": ids, "n": 1}).query("id != 'x'"))
    materialize(defs, instance, "items", "ml/items")
    assert folder.sql("SELECT * EXCLUDE split FROM items") == [("007", 1), ("8", 1), ("9", 1)]
    assert not stale(defs, instance, "ml/items")
    assert "copy: read 3 rows" in folder.cli("run")
    assert folder.cli("status").count("fresh") == 2
    assert tick(defs, instance) == ["copy"]

    ids.append("10")
    materialize(defs, instance, "items")
    assert stale(defs, instance, "ml/items")
    assert tick(defs, instance) == ["items", "copy"]
    assert folder.sql("SELECT count(*) FROM copy") == [(4,)]
    assert not stale(defs, instance, "ml/items")
    assert tick(defs, instance) == "Everything is up to date."


def test_every_partition_of_an_asset_is_read(folder, instance):
    folder.write("reelfuse.toml", FED)
    days = dg.StaticPartitionsDefinition(["mon", "tue"])
    defs = deployment(folder, lambda context: pa.table({"id": [context.partition_key]}), partitions_def=days)
    for day in days.get_partition_keys():
        materialize(defs, instance, "items", partition_key=day)
    assert tick(defs, instance) == ["items"]
    assert folder.sql("SELECT id FROM items") == [("mon",), ("tue",)]
    assert tick(defs, instance) == "Everything is up to date."


def test_an_asset_that_writes_a_file_runs_first_and_is_not_loaded(folder, instance):
    def write() -> None:
        folder.write("items.csv", "id,x\n1,2\n")

    defs = deployment(folder.table(None, 'asset = ["items"]'), write)
    materialize(defs, instance, "items", "ml/items")
    assert not stale(defs, instance, "ml/items")
    materialize(defs, instance, "items")
    assert stale(defs, instance, "ml/items")


def test_a_value_that_is_no_table_is_explained(folder, instance):
    folder.write("reelfuse.toml", FED)
    with pytest.raises(dg.Failure, match=r"The str from items .* writes a file"):
        materialize(deployment(folder, lambda: "items.csv"), instance, "items", "ml/items")


def test_the_schedule_is_off_unless_it_is_asked_for(folder, monkeypatch):
    monkeypatch.setenv("REELFUSE_PROJECT", str(folder.table("").path))
    off = [definitions(folder.path), served()]
    monkeypatch.setenv("REELFUSE_KEEP_FRESH", "0 3 * * *")
    on = [definitions(folder.path, keep_fresh="0 3 * * *"), served()]
    assert [defs.schedules[0].default_status.value for defs in off + on] == 2 * ["STOPPED"] + 2 * ["RUNNING"]


def test_the_schedule_follows_a_growing_table_and_gives_up_on_a_failing_asset(folder, instance):
    folder.write("other.csv", "id,x\n1,a\n1,b\n")
    folder.table("id,x\n1,a\n", COPY + '[datasets.other]\npath = "other.csv"')
    defs = definitions_of(project.load(folder.path))
    assert set(tick(defs, instance)) == {"items", "copy", "other"}
    assert [tick(defs, instance) for _ in range(TRIES - 1)] == [["other"]] * (TRIES - 1)
    assert "other is still not up to date" in tick(defs, instance)

    folder.write("items.csv", "id,x\n1,a\n2,b\n")
    assert tick(defs, instance) == ["items", "copy"]
    assert folder.sql("SELECT count(*) FROM copy") == [(2,)]
    folder.write("other.csv", "id,x\n1,a\n")
    assert tick(defs, instance) == ["other"]
    (folder.path / "items.csv").unlink()
    assert tick(defs, instance) == "Everything is up to date."


def test_an_embedding_of_a_column_that_holds_no_paths_stops_neither_schedule_nor_sensor(folder, instance):
    defs = definitions_of(project.load(folder.table("id,x\n1,2\n", embedding("v", "x", "pixels")).path))
    assert [tick(defs, instance) for _ in range(2)] == [["items", "v"], ["v"]]
    assert defs.sensors[0].evaluate_tick(dg.build_sensor_context(instance)).asset_events


def test_the_schedule_waits_for_its_last_run_until_that_is_known_to_be_dead(folder, instance):
    defs, tags = definitions_of(project.load(folder.table("id,x\n1,a\n").path)), {SCHEDULE_TAG: "keep_fresh"}
    instance.create_run_for_job(
        defs.resolve_job_def("catch_up"), status=dg.DagsterRunStatus.STARTED, tags=tags
    )
    assert "has not ended" in tick(defs, instance)
    close_killed_runs(instance, tags)
    assert tick(defs, instance) == ["items"]
