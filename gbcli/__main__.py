from gbcli.cli.main import run

run()
