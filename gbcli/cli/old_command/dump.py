"""`task=dump`."""

from gbcli.cli.model_arguments import write_text
from gbcli.config.old_command import Script
from gbcli.model.dump import dump_model
from gbcli.model.feature_map import describe_features
from gbcli.model.file import load_model
from gbcli.runtime.files import check_output


def run(script: Script, inputs_read: list[str | None]) -> None:
    own = script.own
    out = "-" if own["name_dump"] == "stdout" else own["name_dump"]
    check_output(out, [*inputs_read, script.require("model_in")])
    model = load_model(own["model_in"])
    features = describe_features(model, own["fmap"], any_length=True)
    if own["dump_format"] == "json" and not own["fmap"] and not model.schema.names:
        features = {at: feature._replace(name=feature.name.removeprefix("f")) for at, feature in features.items()}
    write_text(out, dump_model(model, features, own["dump_format"], own["dump_stats"]))
