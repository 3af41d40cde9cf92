from poolkeeper.cli import main

main()
