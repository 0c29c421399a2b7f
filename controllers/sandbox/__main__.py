from controllers.sandbox.cli import main

main()
