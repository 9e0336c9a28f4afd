from convtool.cli.main import main

main()
