name: A bug, or a device's report
description: Something is wrong or slow, or you have a phone or a board whose results we lack.
body:
  - type: textarea
    id: what
    attributes:
      label: What happened
      description: The command or the code, the model and where it comes from, what you expected, and what you got. For a report alone, leave this empty.
  - type: textarea
    id: report
    attributes:
      label: The report
      description: >-
        Paste what `lapilli report MODEL` prints. For a phone, add `--on adb`, or tap Check, Run and Share in the sample app.
        It has no user name, folder or serial number in it. If it stops halfway, paste what there is.
    validations:
      required: true
  - type: markdown
    attributes:
      value: If it says WRONG for the model, please also attach the folder that `lapilli verify MODEL --bisect --save FOLDER` writes, as a zip. It holds some of the model's weights.
