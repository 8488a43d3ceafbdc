from argand.cli.main import main

main(prog_name="argand")
