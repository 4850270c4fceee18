optimize_fully(${layer})
