"""Every table and the figure of Ghodrati et al. in one run, which shares their features."""

from experiments.ghodrati import figure1, table1, table2, table3, table4, table5, table6, table7
from experiments.ghodrati.study import main

main(__doc__, *(module.table for module in (table1, table2, table3, table4, table5, table7, figure1, table6)))
