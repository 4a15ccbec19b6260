from yuloh.cli import main

main()
