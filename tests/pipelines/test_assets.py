import dagster as dg
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from dagster._core.definitions.utils import DISALLOWED_NAMES
from markdown_it import MarkdownIt

from pipelines import project
from pipelines.assets import definitions_of
from pipelines.assets.history import home
from pipelines.markdown import markdown_table
from store import parts
from tests.projects import MINILM, embedding


def materialize(folder, *names):
    job = definitions_of(project.load(folder.path)).resolve_implicit_global_asset_job_def()
    return job.execute_in_process(asset_selection=[dg.AssetKey(name) for name in names])


def checks(result):
    return {one.check_name: one.passed for one in result.get_asset_check_evaluations()}


def test_the_project_file_gives_assets_in_groups_with_lineage_and_descriptions(films):
    definitions = definitions_of(project.load(films.path))
    dg.Definitions.validate_loadable(definitions)
    specs = {spec.key.to_user_string(): spec for spec in definitions.resolve_all_asset_specs()}
    assert {
        name: (spec.group_name, {dep.asset_key.path[0] for dep in spec.deps}) for name, spec in specs.items()
    } == {
        "movies_files": ("files", set()),
        "poster_resnet_files": ("files", set()),
        "movies": ("datasets", {"movies_files"}),
        "plot_minilm": ("embeddings", {"movies"}),
        "poster_resnet": ("embeddings", {"movies", "poster_resnet_files"}),
        "genres": ("experiments", {"movies", "plot_minilm", "poster_resnet"}),
    }
    assert all(spec.description for spec in specs.values())


def test_a_command_line_run_is_in_the_history_with_its_metadata(built_demo):
    with dg.DagsterInstance.from_config(str(built_demo.path / "data/.dagster")) as instance:
        assert [run.status for run in instance.get_runs()] == [dg.DagsterRunStatus.SUCCESS]
        found = instance.get_latest_materialization_events(
            [dg.AssetKey("poster_resnet"), dg.AssetKey("genres")]
        )
    posters, genres = (
        event.asset_materialization.metadata for _, event in sorted(found.items(), reverse=True)
    )
    assert [posters[f"rows_{word}"].value for word in ("encoded", "reused", "failed")] == [160, 0, 0]
    assert posters["rows_per_second"].value > 0
    assert posters["preview"].value.count("\n") == 6
    assert "| gmu |" in genres["ranking"].value


def test_every_name_that_dagster_refuses_is_refused_in_the_project_file():
    assert set(filter(str.islower, DISALLOWED_NAMES)) <= project.RESERVED


def test_dagster_finds_its_settings_and_telemetry_is_off_whatever_the_path(folder):
    with dg.DagsterInstance.from_config(str(home(project.load(folder.table("").path)))) as instance:
        assert not instance.telemetry_enabled


def test_a_word_that_sql_reserves_can_name_an_asset(folder):
    name = "select"
    folder.write("t.csv", "id,x\n1,2\n")
    copy = f"[datasets.copy]\nsource = 'sql'\nquery = 'FROM \"{name}\"'"
    folder.write("reelfuse.toml", f'[datasets.{name}]\npath = "t.csv"\n{copy}')
    assert "copy: read 1 rows" in folder.cli("run")


def test_the_checks_pass_on_a_sound_store_and_fail_on_a_gappy_or_corrupt_one(films):
    assert checks(materialize(films, "movies", "poster_resnet")) == dict.fromkeys(
        ["disjoint_splits", "coverage", "finite_vectors"], True
    )
    for poster in sorted((films.path / "posters").iterdir())[:20]:
        poster.unlink()
    manifest = films.manifest
    part = (
        films.path / "data" / manifest.vectors[manifest.embeddings["poster_resnet"].fingerprint].parts[0].file
    )
    hashes = pq.ParquetFile(part).read()["hash"].to_pylist()
    parts.write(
        part, hashes, pa.array(np.full((len(hashes), 512), np.nan).tolist(), pa.list_(pa.float32(), 512))
    )
    assert checks(materialize(films, "poster_resnet")) == {"coverage": False, "finite_vectors": False}


def test_a_row_in_two_splits_is_a_warning_and_a_group_in_two_fails_every_run(folder):
    table = "id,user,text,split\n1,ann,same,train\n2,ann,same,test\n"
    assert "1 repeated rows are in more than one split" in folder.table(
        table, embedding("v", "text", "text", MINILM)
    ).cli("run", "items")
    for _ in range(2):
        assert "1 groups" in folder.table(table, 'group = "user"').cli("run", ok=False)


def test_users_text_stays_text_in_markdown():
    cell = "![x](http://a.example/i.png) <b>|*a* _b_ `c`\n# d"
    html = MarkdownIt("commonmark").enable("table").render(markdown_table([{"a_b": cell}]))
    assert "<th>a_b</th>" in html
    assert "<td>![x](http://a.example/i.png) &lt;b&gt;|*a* _b_ `c` # d</td>" in html
