from duhem.cli import main

main()
