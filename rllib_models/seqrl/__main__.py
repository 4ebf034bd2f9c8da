from seqrl.cli import main

main()
