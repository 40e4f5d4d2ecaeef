from jaxpose.cli import main

main()
