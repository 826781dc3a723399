from duhem.commands.main import main

main()
